/* translations: what strerror and strsignal say in other languages, as alternatives for a pattern.
 */
#pragma once

#define SAYS_ENOMEM                                                                                \
    "немагчыма разьмеркаваць памяць|"                                  \
    "Не може да се задели памет|No s’ha pogut reservar memòria|"           \
    "Nelze alokovat paměť|Kan ikke tildele hukommelse|"                                          \
    "Nicht genügend Hauptspeicher verfügbar|"                                                    \
    "Δεν είναι δυνατό να δεσμευτεί μνήμη|Mankas sufiĉa memoro|"     \
    "No se pudo asignar memoria|Muistin varaaminen ei onnistu|Ne peut allouer de la mémoire|"     \
    "Non se pode reservar memoria|Nema dovoljno memorije|Nem foglalható memória|"                \
    "Tidak dapat mengalokasikan memori|Impossibile allocare memoria|"                              \
    "メモリを確保できません|메모리를 할당할 수 없습니다|"                   \
    "Nepavyko išskirti atminties|Kan ikke tildele minne|Onvoldoende geheugen beschikbaar|"        \
    "Nie można przydzielić pamięci|Impossível alocar memória|"                                \
    "Não foi possível alocar memória|Невозможно выделить память|"       \
    "Nie je možné prideliť pamäť|Pomnilnika ni mogoče dodeliti|"                             \
    "Не могу да доделим меморију|Kan inte allokera minne|"                  \
    "Bellek ayrılamadı|Не вдалося розподілити пам’ять|"              \
    "Không thể cấp phát bộ nhớ|无法分配内存|無法配置記憶體|"                \
    "Kein Hauptspeicher für den Prozess|Nicht genügend Speicher"

#define SAYS_ENOSPC                                                                                \
    "Няма месца на прыладзе|"                                                   \
    "Няма свободно място на устройството|"                          \
    "No resta espai al dispositiu|Na zařízení není volné místo|"                             \
    "Ikke mere plads på enheden|Auf dem Gerät ist kein Speicherplatz mehr verfügbar|"           \
    "Δεν έμεινε καθόλου χώρος στη συσκευή|"                         \
    "Ne haviĝas plu da spaco sur aparato|No queda espacio en el dispositivo|"                     \
    "Laitteella ei ole tilaa jäljellä|Aucun espace disponible sur le périphérique|"            \
    "Non hai espacio libre no dispositivo|Nema više prostora na uređaju|"                        \
    "Nincs több hely a lemezen|Tidak ruang lagi diperangkat|Spazio esaurito sul device|"          \
    "デバイスに空き領域がありません|장치에 남은 공간이 없음|"             \
    "Įrenginyje neliko vietos|Ikke mer plass på enheten|Geen ruimte meer over op apparaat|"      \
    "Brak miejsca na urządzeniu|Sem espaço livre no dispositivo|"                                \
    "Não há espaço disponível no dispositivo|"                                                 \
    "На устройстве не осталось свободного места|"             \
    "Na zariadení už nie je žiadne miesto|Na napravi ni več prostora|"                         \
    "Није преостало простора на уређају|Enheten är full|"           \
    "Aygıt üzerinde boş yer yok|Недостатньо місця на пристрої|"       \
    "Không có đủ chỗ trống trên thiết bị|设备上没有空间|"                     \
    "裝置上已無多餘空間"

#define SAYS_EDQUOT                                                                                \
    "Перавышана дыскавая квота|"                                            \
    "Надвишена дискова квота|S’ha excedit la quota de disc|"                \
    "Překročena disková kvóta|Diskkvoten overskredet|"                                         \
    "Der zugewiesene Plattenplatz \\(Quota\\) ist überschritten|"                                 \
    "Ξεπεράστηκε το όριο χρήσης δίσκου|Diska kvoto transpasiĝis|"    \
    "Se ha excedido la cuota de disco|Levykiintiö ylittynyt|"                                     \
    "Débordement du quota d'espace disque|Cota de disco superada|"                                \
    "Prekoračena je dodijeljena kvota \\(prostor\\) na disku|Lemezkvóta túllépve|"             \
    "Quota Dis terlampaui|Quota disco superata|"                                                   \
    "ディスク使用量制限を超過しました|디스크 할당량이 초과됨|"           \
    "Viršyta disko kvota|Schijfquotum is overschreden|Przekroczony limit dyskowy|"                \
    "Quota do disco excedida|Cota da disco excedida|"                                              \
    "Превышена дисковая квота|Disková kvóta prekročená|"                 \
    "Квота диска је премашена|Diskkvot överskriden|"                         \
    "Disk kotası aşıldı|Перевищено квоту диска|"                           \
    "Vượt quá hạn ngạch đĩa|超出磁盘限额|磁碟配額已滿"

#define SAYS_FAULT                                                                                 \
    "Speicherzugriffsfehler|Violación de segmento|Erreur de segmentation|"                        \
    "Errore di segmentazione|세그멘테이션 오류|Segmentatiefout|"                           \
    "Naruszenie ochrony pamięci|Falha de segmentação|"                                          \
    "Ошибка сегментирования|段错误|程式記憶體區段錯誤|"           \
    "Bus-Zugriffsfehler|Error del bus|Erreur du bus|Errore di bus|バスエラー|"                \
    "버스 오류|Busfout|Błąd szyny|Erro no barramento|Ошибка шины|总线错误|"    \
    "匯流排錯誤|Ungültiger Maschinenbefehl|Instrucción ilegal|Instruction non permise|"     \
    "Istruzione non consentita|명령어가 잘못됨|Ongeldige instructie|"                       \
    "Błędna instrukcja|Instrução ilegal|Недопустимая инструкция|"        \
    "非法指令|無效指令"

#define SAYS_CORE                                                                                  \
    "Speicherabzug geschrieben|核心已转储|核心已傾印|コアダンプ|"                   \
    "образ памяти сброшен|zrzut pamięci|core creato|"                           \
    "imagem do núcleo gravada|core' generado|geheugendump gemaakt|코어 덤프됨"

#define SAYS_KILLED                                                                                \
    "Getötet|Terminado \\(killed\\)|Processus arrêté|Ucciso|強制終了|죽었음|"            \
    "Geëlimineerd|Unicestwiony|Morto|Убито|已杀死|強制結束"
